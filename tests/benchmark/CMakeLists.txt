if(PYTHON3)
  add_test(NAME benchmark COMMAND ${PYTHON3} -B ${CMAKE_CURRENT_SOURCE_DIR}/benchmark_test.py)
  set_tests_properties(
    benchmark PROPERTIES ENVIRONMENT "PYTHONPATH=${PROJECT_SOURCE_DIR}/tools;BRAZE_BUILD=${PROJECT_BINARY_DIR};BRAZE_CACHE=off")
endif()
