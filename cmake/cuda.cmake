# Compiles the GPU's kernels to PTX, with Clang and no CUDA toolkit, and embeds it.
option(BRISK_CUDA "Support NVIDIA GPUs" ON)
set(cuda_dir ${PROJECT_SOURCE_DIR}/src/backend/cuda)
set(ptx_dir ${PROJECT_BINARY_DIR}/ptx)
# A sanitized build is for tests on the emulated card, which runs the sources and not the PTX.
set(ptx_optimisation -O3)
if(BRISK_SANITIZE)
  set(ptx_optimisation -O0)
endif()
set(ptx_files "")
set(ptx_definitions "")
set(ptx_entries "")

function(add_ptx name source capability)
  set(ptx ${ptx_dir}/${name}.sm_${capability}.ptx)
  set(symbol brisk_ptx_${name}_${capability})
  # PTX 7.4 loads on every driver that is new enough for the rest of the backend.
  add_custom_command(
    OUTPUT ${ptx}
    COMMAND ${BRISK_CLANG} -x cuda --cuda-device-only -nocudainc -nocudalib --cuda-path=/nonexistent
            --cuda-gpu-arch=sm_${capability} -Xclang -target-feature -Xclang +ptx74 -std=c++17
            ${ptx_optimisation} -fno-strict-aliasing -Wall -Wno-c99-designator -Wno-reorder-init-list
            $<$<BOOL:${BRISK_WERROR}>:-Werror> -I${PROJECT_SOURCE_DIR}/src ${ARGN}
            -S ${cuda_dir}/kernel/${source}.cu -o ${ptx}
    DEPENDS ${cuda_dir}/kernel/${source}.cu ${cuda_headers}
    COMMAND_EXPAND_LISTS VERBATIM)
  list(APPEND ptx_files ${ptx})
  string(APPEND ptx_definitions "EMBED(${symbol}, \"${ptx}\");\n")
  string(APPEND ptx_entries "    {\"${name}\", ${capability}, ${symbol}},\n")
  foreach(variable ptx_files ptx_definitions ptx_entries)
    set(${variable} "${${variable}}" PARENT_SCOPE)
  endforeach()
endfunction()

if(BRISK_CUDA)
  find_program(BRISK_CLANG clang)
  if(NOT BRISK_CLANG)
    message(FATAL_ERROR "The GPU's kernels need clang. Install it, or build for the CPU alone "
                        "with: make CMAKE_ARGS=-DBRISK_CUDA=OFF")
  endif()
  set(layout_header ${PROJECT_SOURCE_DIR}/src/backend/pack/layout.h)
  file(GLOB cuda_headers CONFIGURE_DEPENDS ${cuda_dir}/kernel/*.cuh)
  list(APPEND cuda_headers ${cuda_dir}/jobs.h ${layout_header} ${PROJECT_SOURCE_DIR}/src/plan/batch.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${layout_header})
  file(READ ${layout_header} layouts)
  string(REGEX MATCHALL " X\\([a-z0-9_]+" layouts "${layouts}")
  list(TRANSFORM layouts REPLACE " X\\(" "")
  file(MAKE_DIRECTORY ${ptx_dir})
  foreach(capability 80 75)
    foreach(name attention experts pick recur rows)
      add_ptx(${name} ${name} ${capability})
    endforeach()
    foreach(name ${layouts} F16_PAIRS BF16_PAIRS F32)
      add_ptx(${name} matrix ${capability} -DONLY_LAYOUT=${name})
    endforeach()
  endforeach()
endif()

configure_file(${cuda_dir}/modules.c.in modules.c @ONLY)
set_source_files_properties(${PROJECT_BINARY_DIR}/modules.c PROPERTIES OBJECT_DEPENDS "${ptx_files}")
list(APPEND core_sources ${PROJECT_BINARY_DIR}/modules.c)
