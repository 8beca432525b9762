load("//tools/bazel:flocc.bzl", "c_library")

# Only these files may use the wider instructions: the rest must run on any x86-64.
INSTRUCTION_SETS = {
    "avx2": [
        "-mavx2",
        "-mf16c",
    ],
    "avx512": [
        "-mavx512bw",
        "-mavx512dq",
        "-mavx512vl",
    ],
    "scalar": [],
}

[c_library(
    name = isa,
    srcs = [isa + ".c"],
    hdrs = [],
    # The body is written for the inliner, so it is optimised in every build mode.
    copts = flags + [
        "-O2",
    ],
    deps = [":body"],
) for isa, flags in INSTRUCTION_SETS.items()]

c_library(
    name = "body",
    srcs = ["modes.c"],
    hdrs = [
        "modes.h",
        "reduce.h",
    ],
    textual_hdrs = glob(["body/*.h"]),
    deps = ["//runtime/base"],
)

c_library(
    name = "kernels",
    srcs = [
        "select.c",
        "user.c",
    ],
    hdrs = ["reduce.h"],
    visibility = [
        "//runtime:__subpackages__",
        "//shm:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":body",
        "//runtime/base",
    ] + INSTRUCTION_SETS.keys(),
)
