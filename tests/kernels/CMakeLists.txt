# The kernel checker alone, for instruction sets that the CPU at hand may lack: cross-compiled for
# Arm, to run under qemu-user, or with every x86 set emulated over SIMDe on top of AVX2.
cmake_minimum_required(VERSION 3.18)
project(brisk_kernel_checker LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
get_filename_component(root ../.. ABSOLUTE)
file(GLOB core_sources CONFIGURE_DEPENDS *.c ${root}/src/quant/*.c)
foreach(name base/buffer base/cpu_features base/error base/region base/utf8 store/tensor
             backend/cpu/kernels backend/pack/matrix)
  list(APPEND core_sources ${root}/src/${name}.c)
endforeach()
include(${root}/cmake/kernels.cmake)

add_executable(check_kernels ${core_sources})
target_include_directories(check_kernels PRIVATE ${root}/include ${root}/src ${root}/tests)
target_compile_definitions(check_kernels PRIVATE _GNU_SOURCE)
target_compile_options(check_kernels PRIVATE -O2 -ffp-contract=off -Wall -Wextra -Werror
                       -Wno-missing-field-initializers)
target_link_libraries(check_kernels PRIVATE m)

if(CMAKE_CROSSCOMPILING)
  target_link_options(check_kernels PRIVATE -static)
else()
  target_compile_definitions(check_kernels PRIVATE BRISK_EMULATED BRISK_ROLLED)
  set_source_files_properties(${isa_dir}/avx_vnni.c ${isa_dir}/avx512.c
                              ${isa_dir}/avx512_zen.c PROPERTIES
                              COMPILE_OPTIONS "${avx2_flags};${kernel_flags};-Wno-psabi")
endif()
