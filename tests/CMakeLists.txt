find_package(Catch2 REQUIRED)
include(Catch)

add_compile_options(-O0)  # The tests spend their time in the product, and optimising their macros is slow.

file(GLOB support CONFIGURE_DEPENDS support/*.cc)
add_library(test_support STATIC ${support})
target_link_libraries(test_support PUBLIC backtrail_base Catch2::Catch2)
target_compile_definitions(test_support PUBLIC BACKTRAIL_CATCH_MAJOR=${Catch2_VERSION_MAJOR})
set_source_files_properties(support/command.cc PROPERTIES
                            COMPILE_DEFINITIONS BACKTRAIL_BUILD_DIRECTORY="${PROJECT_BINARY_DIR}")

# Makes the *.cc files of tests/FOLDER one test program, linked to the libraries that follow.
function(backtrail_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE test_support ${ARGN})
  backtrail_compile_in_batches(${folder}_tests)
  catch_discover_tests(${folder}_tests TEST_PREFIX "${folder}: "
                       PROPERTIES TIMEOUT 300 SKIP_REGULAR_EXPRESSION "SKIPPED:")
endfunction()

# A program looks for the store's service beside itself.
file(CREATE_LINK ../backtrail-store ${CMAKE_CURRENT_BINARY_DIR}/backtrail-store SYMBOLIC)

backtrail_tests(base backtrail_base)
backtrail_tests(store backtrail_store PkgConfig::rocksdb)
backtrail_tests(tools backtrail_tools)
backtrail_tests(analysis backtrail_analysis)

find_package(nlohmann_json REQUIRED)
backtrail_tests(cli backtrail_cli nlohmann_json::nlohmann_json)
add_dependencies(cli_tests backtrail-main)

backtrail_tests(end_to_end backtrail_store nlohmann_json::nlohmann_json)
add_dependencies(end_to_end_tests backtrail)

backtrail_tests(replay backtrail_replay nlohmann_json::nlohmann_json)
target_sources(replay_tests PRIVATE end_to_end/site.cc)
add_dependencies(replay_tests backtrail)

backtrail_tests(enforce backtrail_base nlohmann_json::nlohmann_json)
target_sources(enforce_tests PRIVATE end_to_end/site.cc)
target_compile_definitions(enforce_tests PRIVATE BACKTRAIL_ENFORCE_PROGRAMS="${CMAKE_CURRENT_SOURCE_DIR}/enforce/programs")
add_dependencies(enforce_tests backtrail)

backtrail_tests(import backtrail_import nlohmann_json::nlohmann_json)
target_sources(import_tests PRIVATE end_to_end/site.cc)
add_dependencies(import_tests backtrail)

backtrail_tests(protocols backtrail_recorder)

backtrail_tests(policy backtrail_recorder nlohmann_json::nlohmann_json)
target_sources(policy_tests PRIVATE end_to_end/site.cc)
add_dependencies(policy_tests backtrail)

add_subdirectory(${PROJECT_SOURCE_DIR}/python/tests python)

backtrail_tests(agent backtrail_client backtrail_store nlohmann_json::nlohmann_json)
target_sources(agent_tests PRIVATE end_to_end/site.cc)
add_dependencies(agent_tests backtrail)
configure_file(agent/scripted_model.py scripted_model.py COPYONLY)

backtrail_tests(mcp backtrail_cli)
target_sources(mcp_tests PRIVATE end_to_end/site.cc)
target_compile_definitions(mcp_tests PRIVATE BACKTRAIL_MCP_PROGRAMS="${CMAKE_CURRENT_SOURCE_DIR}/mcp/programs")
add_dependencies(mcp_tests backtrail)

backtrail_tests(gates backtrail_analysis backtrail_recorder nlohmann_json::nlohmann_json)
target_sources(gates_tests PRIVATE end_to_end/site.cc ../cli/demo_scenario.cc ../cli/gates/stored_flows.cc)
add_dependencies(gates_tests backtrail)

backtrail_tests(undo backtrail_client nlohmann_json::nlohmann_json)
target_sources(undo_tests PRIVATE end_to_end/site.cc)
add_dependencies(undo_tests backtrail)

backtrail_tests(monitors backtrail_analysis nlohmann_json::nlohmann_json)
target_sources(monitors_tests PRIVATE end_to_end/site.cc)
target_compile_definitions(monitors_tests PRIVATE BACKTRAIL_PROVIDER="${CMAKE_CURRENT_SOURCE_DIR}/monitors/provider.py")
add_dependencies(monitors_tests backtrail)
add_subdirectory(report)

backtrail_tests(certificates backtrail_cli)
target_sources(certificates_tests PRIVATE end_to_end/site.cc)
add_dependencies(certificates_tests backtrail)
