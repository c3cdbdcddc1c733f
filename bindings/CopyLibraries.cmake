# Copies the shared libraries that `module` needs into the wheel, but for those that every Linux system has.

file(GET_RUNTIME_DEPENDENCIES MODULES ${module} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|gcc_s|m|pthread|rt|stdc\\+\\+|z)\\.so")
set(folder $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/pixeltrack_engine/libs)
file(MAKE_DIRECTORY ${folder})
foreach(library IN LISTS libraries)
  # A wheel holds no symbolic links, so each file takes the name that the module asks for.
  cmake_path(GET library FILENAME name)
  file(COPY_FILE ${library} ${folder}/${name})
endforeach()
