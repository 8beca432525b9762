load("//tools/bazel:flocc.bzl", "c_library")

package(default_visibility = [
    "//runtime:__subpackages__",
    "//tests:__subpackages__",
])

c_library(
    name = "net",
    deps = [
        "//io_uring",
        "//runtime/base",
        "//runtime/bootstrap",
        "//runtime/bootstrap:connection",
        "//verbs",
    ],
)
