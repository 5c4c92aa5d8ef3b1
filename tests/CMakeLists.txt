pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC brisk_app PkgConfig::CMOCKA)

# Each unit/test_NAME.c is one cmocka program.
file(GLOB unit_sources CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${unit_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=)
endforeach()
set_tests_properties(test_cpu_backend PROPERTIES COST 10) # long ones start first

# Drivers expose one internal interface each to the Python tests, which hold the oracles.
file(GLOB driver_sources CONFIGURE_DEPENDS drivers/*.c)
foreach(source ${driver_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
endforeach()

# kernels/CMakeLists.txt builds the same checker for instruction sets that this CPU may lack.
file(GLOB checker_sources CONFIGURE_DEPENDS kernels/*.c)
add_executable(check_kernels ${checker_sources})
target_link_libraries(check_kernels PRIVATE brisk_core)
add_test(NAME check_kernels COMMAND check_kernels)

add_executable(starved_brisk starved/allocator.c ../src/cli/main.c)
target_link_libraries(starved_brisk PRIVATE brisk_app)

add_subdirectory(fuzz)
if(BRISK_CUDA)
  add_subdirectory(gpu)
endif()
