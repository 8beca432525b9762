load("//tools/bazel:flocc.bzl", "c_library")

package(default_visibility = [
    "//runtime:__subpackages__",
    "//tests:__subpackages__",
])

CONNECTION_SOURCES = [
    "handshake.c",
    "sockets.c",
]

c_library(
    name = "connection",
    srcs = CONNECTION_SOURCES,
    hdrs = [
        "handshake.h",
        "sockets.h",
    ],
    linkopts = ["-lsodium"],
    deps = ["//runtime/base"],
)

c_library(
    name = "bootstrap",
    srcs = glob(
        ["*.c"],
        exclude = CONNECTION_SOURCES,
    ),
    linkopts = ["-ldl"],
    deps = [
        ":connection",
        "//runtime/base",
        "//runtime/config",
    ],
)
