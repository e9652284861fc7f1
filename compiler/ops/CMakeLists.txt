neutrond_library(
  neutrond_ops
  SOURCES activation.cpp
          affine.cpp
          arithmetic.cpp
          build.cpp
          chain.cpp
          clamp.cpp
          convolution.cpp
          diagnose.cpp
          filter.cpp
          gates.cpp
          lower.cpp
          matrix.cpp
          movement.cpp
          operands.cpp
          padding.cpp
          pooling.cpp
          prelu.cpp
          reduction.cpp
          registry.cpp
          resize.cpp
          site.cpp
  PUBLIC neutrond_graph_analysis neutrond_litert neutrond_target)
