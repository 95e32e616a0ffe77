list(GET KILN_BACKENDS 0 first_backend)
set(KILN_EXAMPLE_BACKEND ${first_backend} CACHE STRING "The backend that the examples use: libtorch or cpu")

# The time goes into the libraries' kernels, so optimising the examples would only slow the build.
function(add_example name source)
  add_executable(example.${name} ${source})
  target_compile_options(example.${name} PRIVATE -O0)
  target_link_libraries(example.${name} PRIVATE kiln::autodiff kiln::pretrained kiln::vision)
  add_test(NAME example.${name} COMMAND example.${name} ${ARGN})
endfunction()

add_example(polynomial polynomial.cpp)
add_example(classifier classifier.cpp)
add_example(dcgan dcgan.cpp dcgan.png 1)
add_example(unet3d unet3d.cpp)
add_example(gradient_penalty gradient_penalty.cpp)
add_example(custom_op custom_op.cpp)
add_example(gpt gpt.cpp 60)
add_example(semantic_search semantic_search.cpp ${PROJECT_SOURCE_DIR}/docs "a good model"
            ${PROJECT_SOURCE_DIR}/tests/files/models/bert)
set(science potential pinn fourier_operator gaussian_process ppo)
foreach(name IN LISTS science)
  add_example(${name} ${name}.cpp)
endforeach()

foreach(name polynomial classifier dcgan unet3d gradient_penalty custom_op gpt semantic_search ${science})
  kiln_use_backend(example.${name} ${KILN_EXAMPLE_BACKEND})
endforeach()

add_library(plain_backend STATIC plain_backend/plain.cpp)
target_include_directories(plain_backend PUBLIC plain_backend)
target_link_libraries(plain_backend PUBLIC kiln::core)

add_example(plain_backend plain_backend/main.cpp)
target_compile_definitions(example.plain_backend PRIVATE KILN_BACKEND=plain::Plain KILN_BACKEND_HEADER="plain.hpp")
target_link_libraries(example.plain_backend PRIVATE plain_backend)
if(KILN_BUILD_TESTS)
  kiln_add_conformance_suite(plain TYPE plain::Plain HEADER plain.hpp LINK plain_backend)
endif()
