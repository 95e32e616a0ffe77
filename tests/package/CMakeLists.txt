# A user's project, which takes Kiln from an installed package, from its source folder or from its repository.
cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)

if(KILN_SOURCE)
  add_subdirectory(${KILN_SOURCE} kiln)
elseif(KILN_REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(kiln GIT_REPOSITORY ${KILN_REPOSITORY} GIT_TAG ${KILN_TAG})
  FetchContent_MakeAvailable(kiln)
else()
  find_package(kiln REQUIRED COMPONENTS autodiff models ${BACKEND})
endif()
enable_testing()

foreach(program user trainer predictor)
  add_executable(${program} EXCLUDE_FROM_ALL ${program}.cpp)
  target_link_libraries(${program} PRIVATE kiln::autodiff kiln::models kiln::${BACKEND})
endforeach()
