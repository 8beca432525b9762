"""libFuzzer programs. They need clang, so only CI's fuzz step builds and runs them."""

load("//tools/bazel:flocc.bzl", "c_binary")

def fuzzer(name, deps, srcs = None):
    """A program around the LLVMFuzzerTestOneInput of NAME.c."""
    c_binary(
        name = name,
        srcs = srcs or [name + ".c"],
        deps = deps,
        linkopts = ["-fsanitize=fuzzer"],
        tags = ["fuzzer", "manual"],
        testonly = True,
    )
