# A stand-in for libcuda.so.1, in a folder of its own, for a test to put in LD_LIBRARY_PATH. It
# runs the kernels' own sources, compiled as C.
file(GLOB emulator_sources CONFIGURE_DEPENDS emulator/*.c)
add_library(emulated_cuda SHARED ${emulator_sources})
target_include_directories(emulated_cuda PRIVATE emulator ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(emulated_cuda PRIVATE BRISK_EMULATED)
target_compile_options(emulated_cuda PRIVATE -fno-strict-aliasing)
target_link_libraries(emulated_cuda PRIVATE Threads::Threads m)
set_target_properties(emulated_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY emulator)

# test_cuda runs on a real card too; test_cuda_driver steers the emulated one.
foreach(name test_cuda test_cuda_driver)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
    "CUDA_VISIBLE_DEVICES=0;LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/emulator")
endforeach()
set_tests_properties(test_cuda PROPERTIES COST 100) # the longest, so it starts first
target_sources(test_cuda PRIVATE test_cuda_ops.c test_cuda_plans.c)

add_executable(gpu_speed ${PROJECT_SOURCE_DIR}/bench/gpu_speed.c)
target_link_libraries(gpu_speed PRIVATE test_support)
