file(GLOB sources CONFIGURE_DEPENDS *.cpp commands/*.cpp training/*.cpp)
add_executable(kiln ${sources})
target_include_directories(kiln PRIVATE ..)
target_link_libraries(kiln PRIVATE kiln::onnx kiln::pretrained kiln::vision CLI11::CLI11)
# Nothing in these is hot, and they are slow to optimise fully.
target_compile_options(kiln PRIVATE -O1 $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
set_target_properties(kiln PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12
  UNITY_BUILD_CODE_BEFORE_INCLUDE "#include <fmt/format.h>")
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")

set(host_of_cpu kiln)
if(KILN_WITH_CPU)
  set_property(SOURCE engines.cpp APPEND PROPERTY COMPILE_DEFINITIONS KILN_HAS_CPU)
endif()

# The parts for LibTorch are a module, which is loaded when it is chosen, and calls back into the program.
if(KILN_WITH_LIBTORCH)
  set(host_of_libtorch kiln_cli_module)
  add_library(kiln_cli_module MODULE)
  set_target_properties(kiln_cli_module PROPERTIES OUTPUT_NAME kiln_cli_libtorch-${PROJECT_VERSION})
  # Otherwise it might get the program's unoptimised copy of an inline function.
  target_link_options(kiln_cli_module PRIVATE LINKER:-Bsymbolic-functions)
  kiln_install_binary(kiln_cli_module "")
  add_dependencies(kiln kiln_cli_module)
  set_target_properties(kiln PROPERTIES ENABLE_EXPORTS ON DEFINE_SYMBOL "")
  target_link_libraries(kiln PRIVATE ${CMAKE_DL_LIBS})
  set_property(SOURCE engines.cpp APPEND PROPERTY
    COMPILE_DEFINITIONS KILN_LIBTORCH_MODULE="$<TARGET_FILE_NAME:kiln_cli_module>")
endif()

function(add_part host name source)
  add_library(kiln_cli_${name} OBJECT ${source} ${ARGN})
  target_include_directories(kiln_cli_${name} PRIVATE ..)
  target_link_libraries(kiln_cli_${name} PRIVATE kiln::onnx kiln::pretrained)
  target_compile_options(kiln_cli_${name} PRIVATE -O1)
  if(NOT host STREQUAL "kiln")
    set_target_properties(kiln_cli_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_compile_options(kiln_cli_${name} PRIVATE -fno-semantic-interposition)
  endif()
  target_link_libraries(${host} PRIVATE kiln_cli_${name})
endfunction()

function(add_capture kind definitions)
  add_part(kiln ${kind}_capture per_model/record.cpp)
  target_compile_definitions(kiln_cli_${kind}_capture PRIVATE ${definitions})
  target_compile_options(kiln_cli_${kind}_capture PRIVATE -O0)
endfunction()

# One object file for each model and backend, so that a model's change or arrival compiles nothing else.
# `kind` is the model's enumerator in catalogue.hpp. TEXT is for a model that reads tokens.
function(add_model kind type header)
  cmake_parse_arguments(PARSE_ARGV 3 has TEXT "" "")
  set(definitions KILN_MODEL_KIND=${kind} KILN_MODEL=${type} KILN_MODEL_HEADER="kiln/models/${header}")
  # The linker keeps the first copy of an inline function, so these unoptimised ones must come last.
  cmake_language(EVAL CODE "cmake_language(DEFER CALL add_capture ${kind} [[${definitions}]])")
  set(source per_model/network.cpp)
  if(has_TEXT)
    set(source per_model/text_network.cpp)
  endif()
  foreach(backend IN LISTS KILN_BACKENDS)
    add_part(${host_of_${backend}} ${kind}_${backend} ${source})
    target_compile_definitions(kiln_cli_${kind}_${backend} PRIVATE ${definitions})
    kiln_use_backend(kiln_cli_${kind}_${backend} ${backend})
  endforeach()
endfunction()

add_model(mlp Mlp mlp.hpp)
add_model(cnn Cnn cnn.hpp)
add_model(cnn3d Cnn3d cnn3d.hpp)
add_model(resnet18 ResNet18 resnet.hpp)
add_model(resnet50 ResNet50 resnet.hpp)
add_model(mobilenet_v2 MobileNetV2 mobilenet.hpp)
add_model(vit Vit vit.hpp)
add_model(gpt Gpt2 gpt2.hpp TEXT)
add_model(llama Llama llama.hpp TEXT)
add_model(bert Bert bert.hpp TEXT)
add_model(lstm Lstm lstm.hpp TEXT)

foreach(backend IN LISTS KILN_BACKENDS)
  add_part(${host_of_${backend}} ${backend}
    per_backend/engine.cpp per_backend/onnx.cpp per_backend/optimizer.cpp per_backend/run_graph.cpp)
  kiln_use_backend(kiln_cli_${backend} ${backend})
  target_compile_definitions(kiln_cli_${backend} PRIVATE KILN_ENGINE=kiln_${backend}_engine)
endforeach()

if(KILN_WITH_MPI)
  set_property(SOURCE commands/train.cpp APPEND PROPERTY COMPILE_DEFINITIONS KILN_HAS_MPI)
  target_link_libraries(kiln PRIVATE kiln::mpi)
endif()

kiln_install_binary(kiln /../${CMAKE_INSTALL_LIBDIR})
