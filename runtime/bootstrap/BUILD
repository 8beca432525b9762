load("//tools/bazel:flocc.bzl", "c_library")

package(default_visibility = [
    "//runtime:__subpackages__",
    "//tests:__subpackages__",
])

c_library(
    name = "connection",
    srcs = [
        "handshake.c",
        "sockets.c",
    ],
    hdrs = [
        "handshake.h",
        "sockets.h",
    ],
    linkopts = ["-lsodium"],
    deps = ["//runtime/base"],
)
