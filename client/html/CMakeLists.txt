file(READ page.html PAGE)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
configure_file(page.h.in ${NEUTROND_GENERATED_DIR}/html_page.h @ONLY)

neutrond_library(neutrond_html SOURCES html.cpp PUBLIC neutrond_report)
