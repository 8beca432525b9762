load("//tools/bazel:flocc.bzl", "c_library")

c_library(
    name = "topology",
    visibility = [
        "//runtime:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//runtime/base",
        "//runtime/bootstrap",
        "//shm",
    ],
)
