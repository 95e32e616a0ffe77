file(GLOB commands CONFIGURE_DEPENDS commands/*.cpp)
add_executable(kiln ${commands} console.cpp engines.cpp flags.cpp main.cpp model_card.cpp recipe.cpp scoreboard.cpp
  trained_model.cpp)
target_include_directories(kiln PRIVATE ..)
target_link_libraries(kiln PRIVATE kiln::models kiln::vision CLI11::CLI11)
# Nothing in these is hot, and they are slow to optimise fully.
target_compile_options(kiln PRIVATE -O1 $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
set_target_properties(kiln PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 5
  UNITY_BUILD_CODE_BEFORE_INCLUDE "#include <fmt/format.h>")
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")

function(add_part name source)
  add_library(kiln_cli_${name} OBJECT ${source} ${ARGN})
  target_include_directories(kiln_cli_${name} PRIVATE ..)
  target_link_libraries(kiln_cli_${name} PRIVATE kiln::models)
  target_compile_options(kiln_cli_${name} PRIVATE -O1)
  target_link_libraries(kiln PRIVATE kiln_cli_${name})
endfunction()

function(add_capture kind definitions)
  add_part(${kind}_capture per_model/record.cpp)
  target_compile_definitions(kiln_cli_${kind}_capture PRIVATE ${definitions})
  target_compile_options(kiln_cli_${kind}_capture PRIVATE -O0)
endfunction()

# One object file for each model and backend, so that a model's change or arrival compiles nothing else.
# `kind` is the model's enumerator in catalogue.hpp.
function(add_model kind type header)
  set(definitions KILN_MODEL_KIND=${kind} KILN_MODEL=${type} KILN_MODEL_HEADER="kiln/models/${header}")
  # The linker keeps the first copy of an inline function, so these unoptimised ones must come last.
  cmake_language(EVAL CODE "cmake_language(DEFER CALL add_capture ${kind} [[${definitions}]])")
  foreach(backend IN LISTS KILN_BACKENDS)
    add_part(${kind}_${backend} per_model/network.cpp)
    target_compile_definitions(kiln_cli_${kind}_${backend} PRIVATE ${definitions})
    kiln_use_backend(kiln_cli_${kind}_${backend} ${backend})
  endforeach()
endfunction()

add_model(mlp Mlp mlp.hpp)
add_model(cnn Cnn cnn.hpp)
add_model(cnn3d Cnn3d cnn3d.hpp)
add_model(resnet18 ResNet18 resnet.hpp)

foreach(backend IN LISTS KILN_BACKENDS)
  add_part(${backend} per_backend/optimizer.cpp per_backend/run_graph.cpp)
  kiln_use_backend(kiln_cli_${backend} ${backend})
  string(TOUPPER ${backend} capitals)
  set_property(SOURCE engines.cpp APPEND PROPERTY COMPILE_DEFINITIONS KILN_HAS_${capitals})
  target_link_libraries(kiln PRIVATE kiln::autodiff kiln::${backend})
endforeach()

if(KILN_WITH_MPI)
  set_property(SOURCE commands/train.cpp APPEND PROPERTY COMPILE_DEFINITIONS KILN_HAS_MPI)
  target_link_libraries(kiln PRIVATE kiln::mpi)
endif()

set_target_properties(kiln PROPERTIES INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR} INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS kiln)
