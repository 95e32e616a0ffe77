file(GLOB sources CONFIGURE_DEPENDS *.cpp commands/*.cpp)
add_executable(kiln ${sources})
target_include_directories(kiln PRIVATE ..)
target_link_libraries(kiln PRIVATE kiln::tasks CLI11::CLI11)
target_compile_definitions(kiln PRIVATE KILN_VERSION="${PROJECT_VERSION}")
# Nothing in these is hot, and CLI11 is slow to parse and to optimise.
target_compile_options(kiln PRIVATE -O0 $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
set_target_properties(kiln PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
  UNITY_BUILD_CODE_BEFORE_INCLUDE "#include <fmt/format.h>")

# Loading LibTorch takes a third of a second and over 100 MiB, so its engine is a module. The program builds without it.
foreach(backend IN LISTS KILN_BACKENDS)
  if(backend STREQUAL "libtorch")
    kiln_add_module(cli_libtorch engine/engine.cpp)
    target_compile_definitions(kiln PRIVATE KILN_LIBTORCH_MODULE="$<TARGET_FILE_NAME:kiln_cli_libtorch>")
  else()
    add_library(kiln_cli_cpu OBJECT engine/engine.cpp)
    target_link_libraries(kiln PRIVATE kiln_cli_cpu)
    target_compile_definitions(kiln PRIVATE KILN_LINKS_CPU)
  endif()
  kiln_use_backend(kiln_cli_${backend} ${backend})
  target_include_directories(kiln_cli_${backend} PRIVATE ..)
  target_compile_options(kiln_cli_${backend} PRIVATE -O1)
  target_compile_definitions(kiln_cli_${backend} PRIVATE KILN_ENGINE=kiln_${backend}_engine)
endforeach()

if(KILN_WITH_MPI)
  target_compile_definitions(kiln PRIVATE KILN_HAS_MPI)
  target_link_libraries(kiln PRIVATE kiln::mpi)
endif()

kiln_install_binary(kiln /../${CMAKE_INSTALL_LIBDIR})
