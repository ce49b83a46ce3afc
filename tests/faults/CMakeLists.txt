add_executable(faulty-store faulty_store.cc)
target_link_libraries(faulty-store PRIVATE backtrail_service)

add_library(fault-steps MODULE steps.cc)
target_include_directories(fault-steps PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(fault-steps PRIVATE ${CMAKE_DL_LIBS})

backtrail_python_tests(${CMAKE_CURRENT_SOURCE_DIR})
