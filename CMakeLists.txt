cmake_minimum_required(VERSION 3.18)

# Clang makes the faster kernels, so it is preferred unless the user names a compiler.
if(NOT DEFINED CMAKE_C_COMPILER AND NOT DEFINED ENV{CC})
  find_program(BRISK_CLANG clang)
  if(BRISK_CLANG)
    set(CMAKE_C_COMPILER ${BRISK_CLANG})
  endif()
endif()

project(brisk VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "LLM inference engine and OpenAI-compatible server")

set(BRISK_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")
option(BRISK_WERROR "Treat warnings as errors" OFF)
option(BRISK_TESTS "Build the tests" OFF)
option(BRISK_FUZZ "Link the fuzz targets with libFuzzer; needs Clang and BRISK_SANITIZE" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Optimisation does not depend on the build type: no option may produce a slow brisk.
# Contraction is off because a multiply-add fused in one loop and not in another changes bits.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wvla
                    -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wno-format-nonliteral
                    -Wno-missing-field-initializers)
add_compile_definitions(_GNU_SOURCE BRISK_VERSION="${PROJECT_VERSION}")
if(BRISK_WERROR)
  add_compile_options(-Werror)
endif()
if(BRISK_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=${BRISK_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${BRISK_SANITIZE})
else()
  add_compile_options(-O3)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(CORE_DEPS REQUIRED IMPORTED_TARGET
                  json-c libpcre2-8 libutf8proc libcurl hwloc libxxhash libcrypto
                  libjpeg libpng libwebp)
pkg_check_modules(APP_DEPS REQUIRED IMPORTED_TARGET libmicrohttpd libedit)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
file(GLOB_RECURSE app_sources CONFIGURE_DEPENDS
     src/bench/*.c src/doctor/*.c src/server/*.c src/cli/*.c)
list(REMOVE_ITEM core_sources ${app_sources} "")
include(cmake/kernels.cmake)
include(cmake/cuda.cmake)
include(cmake/page.cmake)
if(BRISK_FUZZ) # only code that reads input guides the fuzzers, so that arithmetic stays fast
  set(readers ${core_sources} ${app_sources})
  list(FILTER readers INCLUDE REGEX
       "/src/(base/(json|encoding|utf8)|store|grammar|text|image|models|disk|server)")
  set_property(SOURCE ${readers} APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
endif()

set(core_libraries PkgConfig::CORE_DEPS Threads::Threads m ${CMAKE_DL_LIBS})
add_library(brisk_objects OBJECT ${core_sources})
add_library(brisk_core STATIC $<TARGET_OBJECTS:brisk_objects>)
add_library(brisk_shared SHARED $<TARGET_OBJECTS:brisk_objects>)
foreach(target brisk_objects brisk_core)
  target_include_directories(${target} PUBLIC include src)
  target_link_libraries(${target} PUBLIC ${core_libraries})
endforeach()
target_include_directories(brisk_shared PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(brisk_shared PRIVATE ${core_libraries})
set_target_properties(brisk_shared PROPERTIES OUTPUT_NAME brisk VERSION ${PROJECT_VERSION}
                      SOVERSION 0)

# All of the program but its entry, so that tests can link it.
list(FILTER app_sources EXCLUDE REGEX "src/cli/main\\.c$")
add_library(brisk_app STATIC ${app_sources})
target_link_libraries(brisk_app PUBLIC brisk_core PkgConfig::APP_DEPS)
add_executable(brisk src/cli/main.c)
target_link_libraries(brisk PRIVATE brisk_app)
include(cmake/install.cmake)

add_executable(example_chat examples/chat.c)
target_link_libraries(example_chat PRIVATE brisk_shared)
add_executable(speed bench/speed.c)
target_link_libraries(speed PRIVATE brisk_app)
add_executable(masks bench/masks.c)
target_link_libraries(masks PRIVATE brisk_core)

if(BRISK_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_executable(host_cost bench/host_cost.c) # it borrows the tests' byte model
  target_link_libraries(host_cost PRIVATE test_support)
endif()
