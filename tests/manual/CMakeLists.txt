# The manual's C++ is compiled by tests/api, and its commands are run by the .ir files here and by `follow`.
if(PYTHON3)
  add_test(NAME manual.pages COMMAND ${PYTHON3} -B ${CMAKE_CURRENT_SOURCE_DIR}/pages_test.py)
  add_test(NAME manual.pytorch COMMAND ${PYTHON3} ${CMAKE_CURRENT_SOURCE_DIR}/pytorch_test.py $<TARGET_FILE:braze_cli>)
  set_tests_properties(manual.pytorch PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT BRAZE_CACHE=off)
endif()
