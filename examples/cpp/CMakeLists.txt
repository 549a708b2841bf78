cmake_minimum_required(VERSION 3.22)
project(normalise LANGUAGES CXX)

find_package(CUDAToolkit REQUIRED)
find_package(warpmark 0.1 REQUIRED)

add_executable(normalise normalise.cpp)
target_link_libraries(normalise PRIVATE warpmark::kernels CUDA::cudart_static)
