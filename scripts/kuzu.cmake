# Kùzu builds several times as fast with each folder compiled as one file. In these folders, names would clash.
function(compile_apart)
    set(folders
        lbug_binder_bind_expression lbug_catalog_entry lbug_common_types lbug_function_aggregate
        lbug_list_function lbug_function_map lbug_function_path lbug_function_pattern lbug_function_union
        lbug_utility_function lbug_string_function lbug_table_function lbug_function_export lbug_optimizer
        lbug_processor_operator_order_by lbug_processor_operator_csv_reader lbug_storage_store
        lbug_storage_wal)
    set_target_properties(brotlienc re2 ${folders} PROPERTIES UNITY_BUILD OFF)
    list(POP_FRONT folders first)
    target_precompile_headers(${first} PRIVATE <format> <common/vector/value_vector.h>
        <function/scalar_function.h> <main/client_context.h>)
    foreach(folder ${folders})
        target_precompile_headers(${folder} REUSE_FROM ${first})
    endforeach()
endfunction()
cmake_language(DEFER CALL compile_apart)
