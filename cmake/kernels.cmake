# Each instruction set is one file, compiled with its own flags and chosen at run time.
get_filename_component(isa_dir ${CMAKE_CURRENT_LIST_DIR}/../src/backend/cpu/isa ABSOLUTE)
set(avx2_flags -mavx2 -mfma -mf16c -mprfchw)
set(avx_vnni_flags ${avx2_flags} -mavxvnni)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni
                 -mprefer-vector-width=512)
set(avx512_zen_flags ${avx512_flags} -mavx512bf16)
set(neon_dotprod_flags -march=armv8.2-a+dotprod)
set(neon_i8mm_flags -march=armv8.2-a+dotprod+i8mm)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(instruction_sets scalar avx2 avx_vnni avx512 avx512_zen)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(instruction_sets scalar neon neon_dotprod neon_i8mm)
else()
  set(instruction_sets scalar)
endif()

# Clang warns about each loop that it was asked to unroll and could not, as under sanitizers.
set(kernel_flags $<$<C_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)
if(BRISK_SANITIZE)
  list(APPEND kernel_flags -DBRISK_ROLLED)
endif()

list(FILTER core_sources EXCLUDE REGEX "/src/backend/cpu/isa/")
foreach(isa ${instruction_sets})
  list(APPEND core_sources ${isa_dir}/${isa}.c)
  set_source_files_properties(${isa_dir}/${isa}.c PROPERTIES
                              COMPILE_OPTIONS "${${isa}_flags};${kernel_flags}")
endforeach()
