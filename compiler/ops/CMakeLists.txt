neutrond_library(
  neutrond_ops
  SOURCES activation.cpp
          affine.cpp
          arithmetic.cpp
          build.cpp
          chain.cpp
          clamp.cpp
          context.cpp
          convolution.cpp
          diagnose.cpp
          filter.cpp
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
          swish.cpp
  PUBLIC neutrond_graph_analysis neutrond_npu neutrond_target)
