load("//tools/bazel:flocc.bzl", "c_library")

package(default_visibility = [
    "//runtime:__subpackages__",
    "//shm:__subpackages__",
    "//tests:__subpackages__",
])

c_library(
    name = "shm",
    linkopts = ["-lnuma"],
    deps = [
        "//runtime/base",
        "//shm/kernels",
    ],
)
