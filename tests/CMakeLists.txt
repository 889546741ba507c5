find_package(GTest REQUIRED)

function(tensorkem_test name library)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE ${library} GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

# Tests that are linked a second time, with a sanitizer.
function(tensorkem_test_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PRIVATE tensorkem_options GTest::gtest)
endfunction()

tensorkem_test_objects(abi_cases abi/abi_test.cpp abi/every_scheme_test.cpp abi/stack_test.cpp)
tensorkem_test_objects(faults_cases abi/faults_test.cpp)
tensorkem_test(abi_test tensorkem $<TARGET_OBJECTS:abi_cases>)
tensorkem_test(faults_test tensorkem $<TARGET_OBJECTS:faults_cases>)
tensorkem_test(fuzz_test tensorkem fuzz/abi.cpp fuzz/seeded_test.cpp)
tensorkem_test(parts_test tensorkem_options math/math_test.cpp backend/stages_test.cpp
               runtime/fair_lock_test.cpp runtime/processors_test.cpp ../src/runtime/processors.cpp
               runtime/tile_size_test.cpp search/schedule_test.cpp ../src/search/schedule.cpp)

file(GLOB plan_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/plan/*.cpp)
tensorkem_test(plan_test tensorkem_options plan/plan_test.cpp ${plan_sources})
target_compile_definitions(plan_test PRIVATE TENSORKEM_WITH_CUDA)

# The vector code as the plainest build has it, as this processor does, and at the widest size.
function(tensorkem_simd_test name)
  tensorkem_test(simd_${name}_test tensorkem_options backend/simd_test.cpp backend/curve_test.cpp
                 ../src/primitives/x25519/base_table.cpp)
  target_compile_options(simd_${name}_test PRIVATE -O1 -DTKEM_ISA=${name} ${ARGN})
endfunction()

tensorkem_simd_test(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  tensorkem_simd_test(neon -DTKEM_NEON)
else()
  tensorkem_simd_test(native -march=native)
  tensorkem_simd_test(wide -DTKEM_PLAIN_VECTOR_BYTES=64 -Wno-psabi)
endif()

if(NOT CMAKE_CROSSCOMPILING)
  add_executable(time_peer ../scripts/time_peer.cpp)
  add_library(own_peer MODULE abi/own_peer.cpp)
  target_link_libraries(time_peer PRIVATE tensorkem ${CMAKE_DL_LIBS})
  target_link_libraries(own_peer PRIVATE tensorkem)
  add_test(NAME right_peer COMMAND time_peer ML-KEM-512 cpu 3 $<TARGET_FILE:own_peer>)
  add_test(NAME wrong_peer COMMAND time_peer Kyber512 cpu 3 $<TARGET_FILE:own_peer>)
  set_tests_properties(wrong_peer PROPERTIES PASS_REGULAR_EXPRESSION "^time_peer: .* are not ours")

  add_subdirectory(emulator)
  add_subdirectory(secrets)
  add_subdirectory(variants EXCLUDE_FROM_ALL)
endif()
