# Compiles the kernels once for each instruction set, and adds them to whatever links the target `objects`.

file(GLOB all_sources CONFIGURE_DEPENDS *.c)

# A set whose `float_set` is another has only its own integer kernels. The remaining arguments are compiler options.
function(add_kernels set float_set)
  if(set STREQUAL float_set)
    add_library(kernels_${set} OBJECT ${all_sources})
  else()
    add_library(kernels_${set} OBJECT integer.c table.c)
  endif()
  target_include_directories(kernels_${set} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
  target_compile_definitions(kernels_${set} PRIVATE SET=${set} FLOAT_SET=${float_set}
                             SIMD_HEADER="engine/simd/${float_set}.h")
  target_compile_options(kernels_${set} PRIVATE -O3 ${ARGN})
  if(NNFERRY_SANITIZE AND NOT set STREQUAL portable) # the same source, which takes minutes for each set
    target_compile_options(kernels_${set} PRIVATE -fno-sanitize=all -g0)
  endif()
  set_property(TARGET objects APPEND PROPERTY KERNEL_TARGETS kernels_${set})
  target_sources(objects INTERFACE $<TARGET_OBJECTS:kernels_${set}>)
endfunction()

add_kernels(portable portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma -mbmi2)
  add_kernels(avx2 avx2 ${avx2})
  add_kernels(avxvnni avx2 ${avx2} -mavxvnni)
  add_kernels(avx512 avx512 ${avx512})
  add_kernels(avx512vnni avx512 ${avx512} -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  add_kernels(neon neon)
  add_kernels(neondot neon -march=armv8.2-a+dotprod)
endif()
