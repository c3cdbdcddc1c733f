# Works out the Debian package's dependencies, when the package is made. CPack's own search would make it depend on
# every module's runtime, which a machine needs only if it uses that back end. Here those runtimes are only suggested.

find_program(shlibdeps dpkg-shlibdeps)
if(NOT shlibdeps)
  message(FATAL_ERROR "The Debian package needs dpkg-shlibdeps: sudo apt install dpkg-dev")
endif()

# Sets `variable` to the list of Debian packages that the binaries in the other arguments need.
function(find_packages_for variable)
  set(folder ${CPACK_PIXELTRACK_BUILD}/shlibdeps)
  file(WRITE ${folder}/debian/control "")
  execute_process(COMMAND ${shlibdeps} --ignore-missing-info --warnings=0 -O ${ARGN}
    WORKING_DIRECTORY ${folder} OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "shlibs:Depends=" "" found "${found}")
  string(REPLACE ", " ";" found "${found}")
  set(${variable} "${found}" PARENT_SCOPE)
endfunction()

file(GLOB programs ${CPACK_PIXELTRACK_BUILD}/bin/pixeltrack-* ${CPACK_PIXELTRACK_BUILD}/lib/lib*.so)
find_packages_for(needed ${programs})
list(JOIN needed ", " CPACK_DEBIAN_PACKAGE_DEPENDS)

# The sycl module's runtime is in no Debian package.
file(GLOB modules ${CPACK_PIXELTRACK_BUILD}/lib/pixeltrack/*.so)
list(FILTER modules EXCLUDE REGEX sycl.so$)
if(modules)
  find_packages_for(suggested ${modules})
  foreach(entry IN LISTS needed)
    string(REGEX MATCH "^[^ ]+" package "${entry}")
    string(REPLACE "+" "[+]" package "${package}")
    list(FILTER suggested EXCLUDE REGEX "^${package}( |$)")
  endforeach()
  list(JOIN suggested ", " CPACK_DEBIAN_PACKAGE_SUGGESTS)
endif()
