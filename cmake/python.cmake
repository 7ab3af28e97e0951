# The Python package, importable from python/ in the build folder. It is built if Python's headers are there.
find_package(Python 3.11 COMPONENTS Interpreter Development.Module QUIET)
if(NOT Python_FOUND OR CMAKE_CROSSCOMPILING)
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/nnferry)
Python_add_library(python_calls MODULE python/calls.c python/loading.c)
target_link_libraries(python_calls PRIVATE nnferry_shared)
set_target_properties(python_calls PROPERTIES
  OUTPUT_NAME _calls SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)

add_custom_command(OUTPUT ${package}/_header.py DEPENDS tools/generate_binding.py include/nnferry.h
  COMMAND Python::Interpreter tools/generate_binding.py include/nnferry.h ${package}/_header.py
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
add_custom_target(python_package ALL DEPENDS python_calls ${package}/_header.py
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${PROJECT_SOURCE_DIR}/python/nnferry ${package}
  COMMAND ${CMAKE_COMMAND} -E create_symlink ../../libnnferry.so ${package}/libnnferry.so)

if(SKBUILD)
  install(TARGETS nnferry_shared python_calls LIBRARY DESTINATION nnferry)
  install(FILES ${package}/_header.py DESTINATION nnferry)
  install(TARGETS nnferry RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()
