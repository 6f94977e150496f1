# shellcheck shell=sh
# What scripts/package and scripts/wheel both know of a release.

# shellcheck disable=SC2034
if [ "$(uname)" = Darwin ]; then ending=dylib; else ending=so; fi

target_folder() {
    cargo metadata --format-version 1 --no-deps | sed 's/.*"target_directory":"\([^"]*\)".*/\1/'
}

# Says where the binary can get its source. That is origin only if origin has this commit.
#
# ALLUVIA_GIT is set even if empty, so that the binary does not record this folder. The commit is named too,
# since cargo would not notice a new one, and the binary would build its adapters from an old one.
name_the_repository() {
    ALLUVIA_GIT=${ALLUVIA_GIT:-}
    if [ -z "$ALLUVIA_GIT" ] && [ -n "$(git branch --remotes --contains HEAD --list 'origin/*' 2>/dev/null)" ]; then
        ALLUVIA_GIT=$(git remote get-url origin)
    fi
    ALLUVIA_GIT_REV=${ALLUVIA_GIT_REV:-$(git rev-parse HEAD 2>/dev/null || true)}
    export ALLUVIA_GIT ALLUVIA_GIT_REV
}

# index_adapters FOLDER ROOT
# Tells ROOT/bin/alluvia of the adapters' archives in FOLDER, for `alluvia adapter install NAME`.
index_adapters() (
    listed=
    for checksum in "$1"/alluvia-adapter-*.sha256; do
        [ -f "$checksum" ] || continue
        read -r sha256 file <"$checksum"
        name=${file#alluvia-adapter-}
        listed="$listed${listed:+,}
    {\"name\": \"${name%%-*}\", \"file\": \"$file\", \"sha256\": \"$sha256\"}"
    done
    url=null
    [ -z "${ALLUVIA_RELEASE_URL:-}" ] || url="\"$ALLUVIA_RELEASE_URL\""
    mkdir -p "$2/share/alluvia"
    printf '{\n  "url": %s,\n  "adapters": [%s\n  ]\n}\n' "$url" "$listed" >"$2/share/alluvia/release.json"
)
