include(GNUInstallDirs)

# The programs look for each other in their own folder, so they are installed together and the command is a link.
set(folder ${CMAKE_INSTALL_LIBEXECDIR}/backtrail)
install(TARGETS backtrail backtrail-main backtrail-store backtrail-tool DESTINATION ${folder})
file(RELATIVE_PATH command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/backtrail/backtrail)
file(CREATE_LINK ${command} ${CMAKE_CURRENT_BINARY_DIR}/backtrail SYMBOLIC)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/backtrail TYPE BIN)

# The AppArmor profile names that folder, and lies in it. The prefix can be chosen as late as the installation.
set(programs ${PROJECT_BINARY_DIR})
configure_file(apparmor-profile.in ${programs}/apparmor-profile @ONLY)
install(CODE "
  set(programs \"${folder}\")
  cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX OUTPUT_VARIABLE prefix)
  cmake_path(ABSOLUTE_PATH programs BASE_DIRECTORY \"\${prefix}\" NORMALIZE)
  configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/apparmor-profile.in\" \"${CMAKE_CURRENT_BINARY_DIR}/apparmor-profile\" @ONLY)")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/apparmor-profile DESTINATION ${folder})

add_custom_command(OUTPUT backtrail.1 COMMAND backtrail-main manual > backtrail.1 DEPENDS backtrail-main)
add_custom_target(manual_page ALL DEPENDS backtrail.1)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/backtrail.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

set(data ${CMAKE_INSTALL_DATAROOTDIR})
install(FILES completions/backtrail.sh DESTINATION ${data}/bash-completion/completions RENAME backtrail)
install(FILES completions/backtrail.fish DESTINATION ${data}/fish/vendor_completions.d)
# zsh reads the first under /usr/local, and Debian's reads only the second under /usr.
foreach(functions site-functions vendor-completions)
  install(FILES completions/backtrail.zsh DESTINATION ${data}/zsh/${functions} RENAME _backtrail)
endforeach()

install(FILES ../README.md ../LICENSE TYPE DOC)
install(DIRECTORY ../docs TYPE DOC)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The backtrail developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "flight recorder and forensic toolkit for AI coding agents")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Records what an agent's commands did, traces which of them caused an outcome,
replays the run in a fresh container, and compares monitors on it.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "graphviz, slurm-client")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/debian/postinst ${CMAKE_CURRENT_SOURCE_DIR}/debian/prerm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
