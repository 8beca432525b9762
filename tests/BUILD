load("//tools/bazel:flocc.bzl", "test_library")

test_library(
    name = "catch_main",
    srcs = ["catch_main.cc"],
    copts = [
        "-O0",
        "-DCATCH_CONFIG_FAST_COMPILE",
    ],
    visibility = ["//tests:__subpackages__"],
)
