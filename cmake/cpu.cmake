# Compiles the CPU stages once for each instruction set, and lists the objects in
# TENSORKEM_CPU_OBJECTS. The plainest come first: of the copies of an inline function from a
# shared header the linker keeps the first, and every caller's processor can run that one.

file(GLOB cpu_stages CONFIGURE_DEPENDS
     ${PROJECT_SOURCE_DIR}/src/primitives/*/cpu/*.cpp ${PROJECT_SOURCE_DIR}/src/schemes/*/cpu/*.cpp)

function(tensorkem_stage_objects name set)
  add_library(${name} OBJECT ${cpu_stages})
  target_link_libraries(${name} PRIVATE tensorkem_options)
  target_compile_definitions(${name} PRIVATE TKEM_ISA=${set} TKEM_TARGET=${target_${set}})
  target_compile_options(${name} PRIVATE ${options_${set}})
endfunction()

set(target_baseline kBaseline)
set(target_avx2 kAvx2)
set(target_avx512 kAvx512)
set(target_neon kNeon)
set(options_avx2 -march=x86-64-v3 -maes -mpclmul)
set(options_avx512 -march=x86-64-v4 -mavx512vbmi -mavx512vbmi2 -mavx512vnni -mavx512ifma -maes -mvaes
                   -mpclmul)
set(options_neon -DTKEM_NEON)

set(instruction_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2)
  if(TENSORKEM_AVX512)
    list(APPEND instruction_sets avx512)
  else()
    target_compile_definitions(tensorkem_options INTERFACE TENSORKEM_WITHOUT_AVX512)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND instruction_sets neon)
endif()
foreach(set IN LISTS instruction_sets)
  tensorkem_stage_objects(tensorkem_${set} ${set})
  list(APPEND TENSORKEM_CPU_OBJECTS $<TARGET_OBJECTS:tensorkem_${set}>)
endforeach()
