// Gives HLSL files to one of Microsoft's compilers, with wgpu's flags. It is a Windows program.
//
// usage: hlsl.exe fxc|dxc FILE...
// A file starts with a line for each stage and entry point, as `// cs main`. For each, this prints the CPU seconds
// and the file's name, and then any errors. It fails if any was refused.

#define COBJMACROS
#include <d3dcompiler.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

// As much of dxcapi.h as is needed, which MinGW lacks. Its blobs are laid out as FXC's are.
typedef struct { const void *bytes; SIZE_T len; UINT code_page; } DxcBuffer;
typedef struct DxcResult {
    const struct {
        void *unknown[3];
        HRESULT (WINAPI *GetStatus)(struct DxcResult *, HRESULT *);
        void *GetResult;
        HRESULT (WINAPI *GetErrorBuffer)(struct DxcResult *, ID3DBlob **);
    } *methods;
} DxcResult;
typedef struct DxcCompiler {
    const struct {
        void *unknown[3];
        HRESULT (WINAPI *Compile)(struct DxcCompiler *, const DxcBuffer *, LPCWSTR *, UINT32, void *, REFIID, DxcResult **);
    } *methods;
} DxcCompiler;
typedef HRESULT (WINAPI *DxcCreateInstance)(REFCLSID, REFIID, DxcCompiler **);

static void give_up(const char *what, const char *name) {
    fprintf(stderr, "error: %s %s\n", what, name);
    exit(2);
}

static void *function_of(const char *library, const char *name) {
    HMODULE module = LoadLibraryA(library);
    void *function = module ? (void *)GetProcAddress(module, name) : NULL;
    if (!function) give_up("cannot load", library);
    return function;
}

static GUID guid(const wchar_t *text) {
    GUID parsed;
    IIDFromString(text, &parsed);
    return parsed;
}

static bool fxc(const char *source, const char *stage, const char *entry, ID3DBlob **errors) {
    pD3DCompile compile = function_of("d3dcompiler_47.dll", "D3DCompile");
    char profile[16];
    snprintf(profile, sizeof profile, "%s_5_1", stage);
    ID3DBlob *code = NULL;
    return SUCCEEDED(compile(source, strlen(source), "shader", NULL, NULL, entry, profile, D3DCOMPILE_ENABLE_STRICTNESS, 0, &code, errors));
}

static bool dxc(const char *source, const char *stage, const char *entry, ID3DBlob **errors) {
    static DxcCompiler *compiler;
    GUID class = guid(L"{73e22d93-e6ce-47f3-b5bf-f0664f39c1b0}");
    GUID compiler_3 = guid(L"{228b4687-5a6a-4730-900c-9702b2203f54}");
    GUID operation_result = guid(L"{58346cda-dde7-4497-9461-6f87af5e0659}");
    DxcCreateInstance create = function_of("dxcompiler.dll", "DxcCreateInstance");
    if (!compiler && FAILED(create(&class, &compiler_3, &compiler))) give_up("cannot start", "DXC");

    wchar_t profile[16], name[64];
    swprintf(profile, 16, L"%hs_6_2", stage);
    swprintf(name, 64, L"%hs", entry);
    LPCWSTR flags[] = {L"shader", L"-E", name, L"-T", profile, L"-HV", L"2018", L"-no-warnings", L"-Ges", L"-enable-16bit-types"};
    DxcBuffer buffer = {source, strlen(source), CP_UTF8};
    DxcResult *result = NULL;
    HRESULT status = compiler->methods->Compile(compiler, &buffer, flags, ARRAYSIZE(flags), NULL, &operation_result, &result);
    if (FAILED(status)) give_up("cannot call", "DXC");
    result->methods->GetStatus(result, &status);
    result->methods->GetErrorBuffer(result, errors);
    // To wgpu, any message is a failure.
    return SUCCEEDED(status) && (!*errors || ID3D10Blob_GetBufferSize(*errors) <= 1);
}

static double cpu_seconds(void) {
    FILETIME start, end, kernel, user;
    GetProcessTimes(GetCurrentProcess(), &start, &end, &kernel, &user);
    return ((double)user.dwHighDateTime * 0x1p32 + user.dwLowDateTime) * 1e-7;
}

int main(int count, char **arguments) {
    static char source[1 << 24];
    bool all_compiled = true;
    for (int n = 2; n < count; n++) {
        FILE *file = fopen(arguments[n], "rb");
        if (!file) give_up("cannot read", arguments[n]);
        source[fread(source, 1, sizeof source - 1, file)] = '\0';
        fclose(file);

        char stage[3], entry[64];
        int taken, entries = 0;
        for (const char *rest = source; sscanf(rest, "// %2s %63s %n", stage, entry, &taken) == 2; rest += taken, entries++) {
            ID3DBlob *errors = NULL;
            double start = cpu_seconds();
            bool compiled = (strcmp(arguments[1], "fxc") == 0 ? fxc : dxc)(source, stage, entry, &errors);
            printf("%6.2f %s%s\n", cpu_seconds() - start, arguments[n], compiled ? "" : " was refused");
            if (!compiled && errors) printf("%.2000s\n", (char *)ID3D10Blob_GetBufferPointer(errors));
            fflush(stdout);
            all_compiled &= compiled;
        }
        if (entries == 0) give_up("no entry point is listed in", arguments[n]);
    }
    return !all_compiled;
}
