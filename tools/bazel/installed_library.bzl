"""The library as it is installed: one object whose only global symbols are the public ones."""

# -Bsymbolic-functions: calls between public functions are direct, as all others already are.
# nodelete: PMIx leaves an exit handler behind, which must still find this library.
_LINK = """
set -e
cc=$1 objcopy=$2 ar=$3 object=$4 static=$5 shared=$6 soname=$7 archives=$8
shift 8
"$cc" -r -nostdlib -o "$object" -Wl,--whole-archive $archives
"$objcopy" --wildcard --keep-global-symbol='flocc_*' "$object"
"$ar" rcsD "$static" "$object"
"$cc" -shared -o "$shared" "$object" -Wl,-soname,"$soname" -Wl,-Bsymbolic-functions \
  -Wl,-z,defs,-z,relro,-z,now,-z,nodelete,--gc-sections,--as-needed "$@"
"""

def _installed_library(ctx):
    inputs = ctx.attr.library[CcInfo].linking_context.linker_inputs.to_list()
    archives = [
        library.pic_static_library or library.static_library
        for input in inputs
        for library in input.libraries
    ]
    flags = depset([flag for input in inputs for flag in input.user_link_flags]).to_list()
    ctx.actions.write(ctx.outputs.link_flags, " ".join(flags) + "\n")

    toolchain = ctx.attr._toolchain[cc_common.CcToolchainInfo]
    tools = [toolchain.compiler_executable, toolchain.objcopy_executable, toolchain.ar_executable]
    outputs = [ctx.actions.declare_file("flocc.o"), ctx.outputs.static, ctx.outputs.shared]
    ctx.actions.run_shell(
        inputs = archives,
        outputs = outputs,
        command = _LINK,
        arguments = tools + [output.path for output in outputs] + [
            ctx.outputs.shared.basename,
            " ".join([archive.path for archive in archives]),
        ] + flags + ctx.fragments.cpp.linkopts,
        use_default_shell_env = True,
        mnemonic = "LinkLibrary",
    )

    link = cc_common.create_linker_input(
        owner = ctx.label,
        user_link_flags = depset([ctx.outputs.static.path] + flags),
        additional_inputs = depset([ctx.outputs.static]),
    )
    return [CcInfo(linking_context = cc_common.create_linking_context(linker_inputs = depset([link])))]

installed_library = rule(
    implementation = _installed_library,
    attrs = {
        "library": attr.label(mandatory = True, providers = [CcInfo]),
        "link_flags": attr.output(mandatory = True, doc = "What a static link must add."),
        "shared": attr.output(mandatory = True, doc = "Its name is the soname."),
        "static": attr.output(mandatory = True),
        "_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
)
