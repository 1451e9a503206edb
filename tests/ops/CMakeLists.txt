braze_test_program(ops_test braze_api)
target_compile_definitions(ops_test PRIVATE BRAZE_OPS_PAGE="${PROJECT_SOURCE_DIR}/docs/ops.md")
add_test(NAME ops COMMAND ops_test)
