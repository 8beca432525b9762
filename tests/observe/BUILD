load("//tools/bazel:flocc.bzl", "catch_test")

catch_test(
    name = "observe_test",
    srcs = [
        "observe_test.cc",
        "tune_test.cc",
    ],
    data = ["//tools/cli:flocc"],
    deps = [
        "//runtime:flocc",
        "//tests/config:scratch",
        "//tests/tools:shell",
        "//tools/cli:commands",
    ],
)
