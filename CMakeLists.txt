cmake_minimum_required(VERSION 3.25)
project(backtrail VERSION 0.1.0 LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(BACKTRAIL_TESTS "Build the tests" ON)
option(BACKTRAIL_WERROR "Treat compiler warnings as errors" OFF)
option(BACKTRAIL_BATCHES "Compile several files as one: a faster clean build, a slower one after an edit" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")  # Assertions stay on: a wrong record is worse than a crash.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Designated initialisers that leave members at their defaults are the house style.
# A source file in a batch is not a header, though the compiler takes it for one.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
                    $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage> $<$<BOOL:${BACKTRAIL_WERROR}>:-Werror>)
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)  # The programs do not say where they were built.
add_link_options(-Wl,--as-needed)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
include(cmake/component.cmake)

add_subdirectory(base)
add_subdirectory(store)
add_subdirectory(tools)
add_subdirectory(recorder)
add_subdirectory(replay)
add_subdirectory(analysis)
add_subdirectory(cli)
add_subdirectory(packaging)

if(BACKTRAIL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
