load("//tools/bazel:flocc.bzl", "c_binary", "catch_test")

catch_test(
    name = "variables_test",
    srcs = ["variables_test.cc"],
    deps = ["//tests/bootstrap:places"],
)

c_binary(
    name = "worker",
    testonly = True,
    srcs = ["worker.c"],
    deps = ["//runtime:flocc"],
)
