# What `cmake --install` gives. Until version 1, each minor version may change the library's binary interface.
include(CMakePackageConfigHelpers)
set_target_properties(nnferry_shared PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

install(TARGETS nnferry)
install(TARGETS nnferry_static nnferry_shared EXPORT nnferry INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/nnferry.h TYPE INCLUDE)

# The command writes its own manual page and completions.
if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(TARGET nnferry POST_BUILD COMMAND nnferry manual > nnferry.1
    COMMAND nnferry completion bash > nnferry.bash
    COMMAND nnferry completion zsh > _nnferry
    COMMAND nnferry completion fish > nnferry.fish)
  set(data ${CMAKE_INSTALL_DATADIR})
  install(FILES ${PROJECT_BINARY_DIR}/nnferry.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES ${PROJECT_BINARY_DIR}/nnferry.bash DESTINATION ${data}/bash-completion/completions RENAME nnferry)
  install(FILES ${PROJECT_BINARY_DIR}/_nnferry DESTINATION ${data}/zsh/site-functions)
  install(FILES ${PROJECT_BINARY_DIR}/nnferry.fish DESTINATION ${data}/fish/vendor_completions.d)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/nnferry)
install(EXPORT nnferry NAMESPACE nnferry:: FILE nnferry-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(nnferry-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/nnferry-config-version.cmake DESTINATION ${package_folder})

# The file finds the prefix from its own place, so that --prefix works at install time.
file(RELATIVE_PATH up_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
list(JOIN dependencies " " required_packages)
configure_file(cmake/nnferry.pc.in nnferry.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/nnferry.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
