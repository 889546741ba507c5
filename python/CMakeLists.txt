# The extension module. It uses the limited API of Python 3.11, so one build serves all later ones.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

# dlpack.h of version 1 or later. Its maintainers publish it for pip inside apache-tvm-ffi, of which
# nothing else is used.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('tvm_ffi').submodule_search_locations[0], end='')"
  OUTPUT_VARIABLE tvm_ffi ERROR_QUIET)
find_path(dlpack_include dlpack/dlpack.h HINTS ${tvm_ffi}/include NO_CACHE)
if(NOT dlpack_include)
  message(FATAL_ERROR "dlpack.h was not found: run pip install apache-tvm-ffi")
endif()

file(GLOB native_sources CONFIGURE_DEPENDS native/*.cpp)
add_library(tensorkem_python MODULE ${native_sources})
target_compile_definitions(tensorkem_python PRIVATE Py_LIMITED_API=0x030B0000)
target_include_directories(tensorkem_python SYSTEM PRIVATE ${Python_INCLUDE_DIRS} ${dlpack_include})
target_link_libraries(tensorkem_python PRIVATE tensorkem tensorkem_options)
set_target_properties(tensorkem_python PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY tensorkem
  BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH $ORIGIN)

# Each family's known answers, for the self-test.
file(GLOB digests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/schemes/*/digests.json
     ${PROJECT_SOURCE_DIR}/src/hpke/digests.json)
foreach(file IN LISTS digests)
  string(REGEX REPLACE ".*/([^/]+)/digests.json" "\\1" family ${file})
  configure_file(${file} tensorkem/digests/${family}.json COPYONLY)
endforeach()

if(SKBUILD)
  # A RUNPATH would hide the interpreter's RPATH, by which conda's Python finds its own libstdc++.
  # The system's would be loaded instead, and a module imported later might need a newer one.
  target_link_options(tensorkem_python PRIVATE LINKER:--disable-new-dtags)
  install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/tensorkem/digests DESTINATION tensorkem COMPONENT python)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION tensorkem COMPONENT python)
  install(TARGETS tensorkem tensorkem_python LIBRARY DESTINATION tensorkem COMPONENT python)
else()
  # RUNPATH, unlike RPATH, yields to LD_LIBRARY_PATH: that is how tests swap in the emulated library.
  target_link_options(tensorkem_python PRIVATE LINKER:--enable-new-dtags)
  file(RELATIVE_PATH package_sources
       ${CMAKE_CURRENT_BINARY_DIR}/tensorkem ${CMAKE_CURRENT_SOURCE_DIR}/tensorkem)
  configure_file(in_place.py.in tensorkem/__init__.py @ONLY)
endif()
