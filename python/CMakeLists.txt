# The extension module. It uses the limited API of Python 3.11, so one build serves all later ones.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB native_sources CONFIGURE_DEPENDS native/*.cpp)
add_library(tensorkem_python MODULE ${native_sources})
target_compile_definitions(tensorkem_python PRIVATE Py_LIMITED_API=0x030B0000)
target_include_directories(tensorkem_python SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_link_libraries(tensorkem_python PRIVATE tensorkem tensorkem_options)
# RUNPATH, unlike RPATH, yields to LD_LIBRARY_PATH: that is how tests swap in the emulated library.
target_link_options(tensorkem_python PRIVATE LINKER:--enable-new-dtags)
set_target_properties(tensorkem_python PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY tensorkem
  BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH $ORIGIN)

if(SKBUILD)
  install(TARGETS tensorkem tensorkem_python LIBRARY DESTINATION tensorkem COMPONENT python)
else()
  file(RELATIVE_PATH package_sources
       ${CMAKE_CURRENT_BINARY_DIR}/tensorkem ${CMAKE_CURRENT_SOURCE_DIR}/tensorkem)
  configure_file(in_place.py.in tensorkem/__init__.py @ONLY)
endif()
