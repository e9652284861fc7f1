neutrond_library(neutrond_graph_verifier SOURCES verifier.cpp PUBLIC neutrond_graph)
neutrond_library(
  neutrond_graph_text
  SOURCES literals.cpp
          parser.cpp
          printer.cpp
          scanner.cpp
  PUBLIC neutrond_graph_verifier)
