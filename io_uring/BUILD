load("//tools/bazel:flocc.bzl", "c_library")

c_library(
    name = "io_uring",
    linkopts = ["-luring"],
    visibility = [
        "//runtime/net:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//runtime/base"],
)
