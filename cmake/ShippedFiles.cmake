# Writes OUTPUT, the entries of `kShippedFiles` in engine/settings/shipped_files.cpp, from the files in FOLDER.

file(GLOB_RECURSE files RELATIVE ${FOLDER} ${FOLDER}/*.toml)
file(WRITE ${OUTPUT} "")
foreach(name IN LISTS files)
  file(READ ${FOLDER}/${name} text)
  file(APPEND ${OUTPUT} "{\"${name}\", R\"shipped(${text})shipped\"},\n")
endforeach()
