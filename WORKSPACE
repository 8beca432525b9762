workspace(name = "flocc")

# Bazel would download these rule sets; local stand-ins keep the build offline.

local_repository(
    name = "rules_cc",
    path = "tools/bazel/rules_cc",
)

local_repository(
    name = "rules_python",
    path = "tools/bazel/rules_python",
)

local_repository(
    name = "remote_coverage_tools",
    path = "tools/bazel/coverage",
)

local_repository(
    name = "rules_java",
    path = "/usr/share/bazel/rules/java",
)

local_repository(
    name = "bazel_skylib",
    path = "/usr/share/bazel/tools/skylib",
)
