braze_test_program(autodiff_test braze_api)
add_test(NAME autodiff COMMAND autodiff_test)
