load("//tools/bazel:flocc.bzl", "c_library")

c_library(
    name = "report",
    linkopts = ["-lnuma"],
    visibility = ["//runtime:__pkg__"],
    deps = [
        "//runtime/base",
        "//runtime/bootstrap:connection",
        "//runtime/comm",
        "//runtime/config",
        "//runtime/net",
        "//shm",
        "//shm/kernels",
        "//verbs",
    ],
    alwayslink = True,
)
