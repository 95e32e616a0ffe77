# A user's project, which takes Kiln from an installed package or from its source.
cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)

if(KILN_SOURCE)
  add_subdirectory(${KILN_SOURCE} kiln)
else()
  find_package(kiln REQUIRED COMPONENTS autodiff ${BACKEND})
endif()

add_executable(user user.cpp)
target_link_libraries(user PRIVATE kiln::autodiff kiln::${BACKEND})
