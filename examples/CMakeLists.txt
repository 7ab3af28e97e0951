# A project that uses an installed nnferry.
cmake_minimum_required(VERSION 3.18)
project(nnferry_examples LANGUAGES C)
find_package(nnferry 0.1 REQUIRED)

foreach(example classify convert)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE nnferry::shared)
endforeach()

add_executable(stream stream.c)
target_link_libraries(stream PRIVATE nnferry::static)
