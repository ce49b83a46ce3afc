find_package(Catch2 REQUIRED)
include(Catch)

add_compile_options(-O0)  # The tests spend their time in the product, and optimising their macros is slow.

file(GLOB support CONFIGURE_DEPENDS support/*.cc)
add_library(test_support STATIC ${support})
target_link_libraries(test_support PUBLIC backtrail_base Catch2::Catch2)
target_compile_definitions(test_support PUBLIC BACKTRAIL_CATCH_MAJOR=${Catch2_VERSION_MAJOR})
set_source_files_properties(support/command.cc PROPERTIES COMPILE_DEFINITIONS
  "BACKTRAIL_BUILD_DIRECTORY=\"${PROJECT_BINARY_DIR}\";BACKTRAIL_SOURCE_DIRECTORY=\"${PROJECT_SOURCE_DIR}\"")

# Makes the *.cc files of tests/FOLDER one test program, linked to the libraries that follow.
function(backtrail_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/end_to_end/site\\.cc$")
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE test_support ${ARGN})
  backtrail_compile_in_batches(${folder}_tests)
  catch_discover_tests(${folder}_tests TEST_PREFIX "${folder}: "
                       PROPERTIES TIMEOUT 300 SKIP_REGULAR_EXPRESSION "SKIPPED:")
endfunction()

# Makes each test_*.py of a folder one test, which drives the built command. Those that need a framework are skipped
# unless the interpreter has it.
set(BACKTRAIL_PYTHON python3 CACHE STRING "The interpreter for the tests that are written in Python")
function(backtrail_python_tests folder)
  cmake_path(ABSOLUTE_PATH folder)
  string(REGEX REPLACE "/tests$" "" suite ${folder})
  cmake_path(GET suite FILENAME suite)
  set(environment PYTHONPATH=${PROJECT_SOURCE_DIR}/python:${PROJECT_SOURCE_DIR}/python/tests
                  BACKTRAIL_PROGRAM=${PROJECT_BINARY_DIR}/backtrail BACKTRAIL_BUILD=${PROJECT_BINARY_DIR}
                  BACKTRAIL_CMAKE=${CMAKE_COMMAND})
  file(GLOB files CONFIGURE_DEPENDS ${folder}/test_*.py)
  foreach(file IN LISTS files)
    cmake_path(GET file STEM module)
    string(REGEX REPLACE "^test_" "${suite}: " name ${module})
    add_test(NAME ${name} COMMAND ${BACKTRAIL_PYTHON} -B -m unittest -v ${module} WORKING_DIRECTORY ${folder})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300 SKIP_REGULAR_EXPRESSION "SKIPPED:" ENVIRONMENT "${environment}")
  endforeach()
endfunction()

# A program looks for the store's service beside itself.
file(CREATE_LINK ../backtrail-store ${CMAKE_CURRENT_BINARY_DIR}/backtrail-store SYMBOLIC)

backtrail_tests(base backtrail_base)
backtrail_tests(store backtrail_store PkgConfig::rocksdb)
backtrail_tests(tools backtrail_tools)
backtrail_tests(analysis backtrail_analysis)
backtrail_tests(protocols backtrail_recorder)

backtrail_tests(cli backtrail_cli)
add_dependencies(cli_tests backtrail-main)

# A site is a scratch store and workspace, in which tests run the built command.
find_package(nlohmann_json REQUIRED)
add_library(test_site STATIC end_to_end/site.cc)
target_link_libraries(test_site PUBLIC test_support nlohmann_json::nlohmann_json)
add_dependencies(test_site backtrail)

backtrail_tests(end_to_end test_site backtrail_store)
backtrail_tests(replay test_site backtrail_replay)
backtrail_tests(import test_site backtrail_import)
backtrail_tests(policy test_site backtrail_recorder)
backtrail_python_tests(policy)
backtrail_tests(undo test_site backtrail_client)
backtrail_tests(certificates test_site backtrail_cli)
backtrail_tests(enforce test_site)
backtrail_tests(gates test_site backtrail_cli)
backtrail_tests(mcp test_site backtrail_cli)
backtrail_tests(monitors test_site backtrail_analysis)
backtrail_tests(agent test_site backtrail_client backtrail_store)
configure_file(agent/scripted_model.py scripted_model.py COPYONLY)

add_subdirectory(faults)
backtrail_python_tests(hostile_files)
add_subdirectory(fuzz)
add_subdirectory(report)
backtrail_python_tests(hosts)
backtrail_python_tests(install)
backtrail_python_tests(query)
backtrail_python_tests(sweep)
backtrail_python_tests(${PROJECT_SOURCE_DIR}/python/tests)
backtrail_python_tests(protocols)
backtrail_python_tests(mcp)
backtrail_python_tests(hostile)
backtrail_python_tests(keep)

add_executable(synthetic EXCLUDE_FROM_ALL bench/synthetic.cc)
target_link_libraries(synthetic PRIVATE backtrail_store)
target_compile_options(synthetic PRIVATE -O2)
backtrail_python_tests(share)
backtrail_python_tests(compatibility)
