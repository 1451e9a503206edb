braze_test_program(text_test braze_api)
add_test(NAME text COMMAND text_test)
