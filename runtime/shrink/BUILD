load("//tools/bazel:flocc.bzl", "c_library")

c_library(
    name = "shrink",
    visibility = ["//runtime:__pkg__"],
    deps = [
        "//runtime/base",
        "//runtime/comm",
        "//runtime/message",
    ],
    alwayslink = True,
)
